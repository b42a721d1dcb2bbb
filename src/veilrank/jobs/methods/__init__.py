"""The methods, each as what its three roles do between alignment and release."""
