# Usage: install-wheels.sh PYTHON [REQUIREMENT]...
# Installs the kit's wheels in /opt/venv, reproducibly.
set -eu
shopt -s globstar
. /build/scripts/settings.sh
export PYTHONHASHSEED=0
python=$1
shift
"$python" -m venv /opt/venv
/opt/venv/bin/pip install --no-cache-dir --no-compile -- /opt/kit/**/*.whl "$@" ||
    { echo "error: pip cannot install the kit's wheels for $python"; exit 4; }
# Compile here, because the image's user cannot write .pyc files. Use hash-based ones, because an engine
# may reset timestamps. Ignore errors: some packages contain files that are not meant to compile.
rm -rf /opt/venv/**/__pycache__
/opt/venv/bin/python -B -m compileall -qq -f --invalidation-mode checked-hash /opt/venv/lib || true
chmod -R u=rwX,go=rX /opt/venv
