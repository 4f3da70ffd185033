# Usage: select-vendor-files.sh [rpm=NAME | file=PATTERN | library=NAME]...
# Copies to /build/vendor those files of the vendor's RPMs that the kit loads, or that an argument names.
set -eu
shopt -s globstar nullglob
umask 022
IFS=$'\n'

declare -A owned
for file in $(rpm --query --list --package /build/rpms/*.rpm); do
    [ ! -f "$file" ] || owned[$(realpath "$file")]=1
done

loaded() {
    for file in /opt/kit{,s}/** /opt/venv/**/*.so*; do
        if [[ -f $file && (-x $file || $file == *.so*) ]]; then
            ldd "$file" 2>/dev/null | sed -n 's|.* => \(/.*\) (0x[0-9a-f]*)$|\1|p'
        fi
    done
}

named() {
    for argument; do
        name=${argument#*=}
        case $argument in
        rpm=*) rpm --query --list -- "$name" || true ;;
        file=*) printf '%s\n' $name $name/** ;;
        library=*) rpm --query --list --package /build/rpms/*.rpm | sed 's|[^/]*$||' | sort -u |
            while read -r directory; do echo "$directory$name"; done ;;
        esac
    done
}

mkdir -p /build/vendor/etc/ld.so.conf.d
libraries=$(loaded | sort -u)
for file in $({ echo "$libraries"; named "$@"; } | sort -u); do
    [[ -f $file && -n ${owned[$(realpath "$file")]-} ]] || continue
    # Keep the requested path, but resolve its top directory: a symbolic link such as /lib must stay a link.
    file=$(realpath --no-symlinks "$file")
    below=${file#/*/}
    place=$(realpath "${file%/"$below"}")/$below
    install -D -m "$([ -x "$file" ] && echo 755 || echo 644)" "$file" "/build/vendor$place"
    echo "from the vendor's RPMs: $place"
    [[ $place != *.so* ]] || dirname "$place" >>/build/vendor-directories
done
[ ! -f /build/vendor-directories ] || sort -u /build/vendor-directories >/build/vendor/etc/ld.so.conf.d/kit-vendor.conf
