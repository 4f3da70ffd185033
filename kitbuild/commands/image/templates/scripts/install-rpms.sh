# Installs the vendor's RPMs, and runs their install scripts: some create links that the RPM does not contain.
set -eu
trap 'echo "error: the RPMs cannot be installed on this base image"; exit 3' ERR
if command -v apt-get >/dev/null; then
    if ! command -v rpm >/dev/null; then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends rpm
    fi
    # --nodeps, because rpm cannot see the packages that dpkg has installed.
    rpm --upgrade --replacepkgs --nodeps /build/rpms/*.rpm
else
    dnf install -y --setopt=install_weak_deps=False /build/rpms/*.rpm
fi
ldconfig
