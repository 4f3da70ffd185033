# Usage: install-wheels.sh PYTHON [REQUIREMENT]...
# Installs the kit's wheels in /opt/venv, reproducibly.
set -eu
shopt -s globstar nullglob
. /build/scripts/settings.sh
export PYTHONHASHSEED=0
python=$1
shift
# Two kits may hold the same wheel of a need.
declare -A wheels
for wheel in /opt/kit{,s}/**/*.whl; do wheels[${wheel##*/}]=$wheel; done
"$python" -m venv /opt/venv
/opt/venv/bin/pip install --no-cache-dir --no-compile -- "${wheels[@]}" "$@" ||
    { echo "error: pip cannot install the kit's wheels for $python"; exit 4; }
# Compile here, because the image's user cannot write .pyc files. Use hash-based ones, because an engine
# may reset timestamps. Ignore errors: some packages contain files that are not meant to compile.
rm -rf /opt/venv/**/__pycache__
/opt/venv/bin/python -B -m compileall -qq -f --invalidation-mode checked-hash /opt/venv/lib || true
chmod -R u=rwX,go=rX /opt/venv
