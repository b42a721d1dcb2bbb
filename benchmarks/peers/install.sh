#!/usr/bin/env bash
# Install the peers into FOLDER/secretflow and FOLDER/spu. Needs Linux on x86-64, with Python 3.10
# (SecretFlow's cipher has no later wheel) and 3.11 on PATH or in $PYTHON310 and $PYTHON311.
set -euo pipefail
folder=${1:?usage: install.sh FOLDER}
"${PYTHON310:-python3.10}" -m venv "$folder/secretflow"
"$folder/secretflow/bin/pip" install --quiet secretflow==1.14.0b0 sf-heu==0.6.0.dev20250514 \
  spu==0.9.4.dev20250618 numpy==1.26.4
"${PYTHON311:-python3.11}" -m venv "$folder/spu"
"$folder/spu/bin/pip" install --quiet spu==0.9.5 numpy==1.26.4
