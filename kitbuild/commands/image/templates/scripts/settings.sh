# Sourced by the commands that download.
if [ -f /build/settings/ca.crt ]; then
    for name in SSL_CERT_FILE PIP_CERT REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO; do
        export "$name=/build/settings/ca.crt"
    done
fi
[ ! -f /build/settings/pip.conf ] || export PIP_CONFIG_FILE=/build/settings/pip.conf
# git reads these two only from the home directory.
for name in netrc gitconfig; do
    [ ! -f "/build/settings/$name" ] || install -m 600 "/build/settings/$name" "$HOME/.$name"
done
export KITBUILD_CONFIG=/build/settings/config.yaml PIP_DISABLE_PIP_VERSION_CHECK=1 LC_ALL=C.UTF-8
