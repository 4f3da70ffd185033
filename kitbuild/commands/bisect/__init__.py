"""`kitbuild bisect`: finds the commit or patch that broke a build, or made its kit slower."""
