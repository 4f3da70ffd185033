# Installs the vendor's RPMs, with their scripts: some make links that the payload lacks.
set -eu
trap 'echo "error: the RPMs cannot be installed on this base"; exit 3' ERR
if command -v apt-get >/dev/null; then
    if ! command -v rpm >/dev/null; then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends rpm
    fi
    # rpm knows nothing of what dpkg has installed.
    rpm --upgrade --replacepkgs --nodeps /build/rpms/*.rpm
else
    dnf install -y --setopt=install_weak_deps=False /build/rpms/*.rpm
fi
ldconfig
