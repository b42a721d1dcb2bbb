from veilrank.cli.main import main

main()
