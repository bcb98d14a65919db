"""`csm-studio check`, which tests whether this machine and these weights give right speech."""
