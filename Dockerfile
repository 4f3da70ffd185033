# A builder image: kitbuild, its shipped recipes and a toolchain. See docs/reference/images.md.
#
#     podman build -t kitbuild .
#     podman run --rm -v "$PWD":/project kitbuild kitbuild build eigen-kblas -o blas=openblas

# Any base with dnf or apt, and Python 3.9 or later among its packages.
ARG BASE=docker.io/openeuler/openeuler:22.03-lts-sp4

FROM ${BASE} AS toolchain
USER 0
RUN if command -v apt-get >/dev/null; then \
        apt-get update \
        && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
            binutils ca-certificates ccache cmake g++ gcc git git-lfs libc6-dev make ninja-build patch \
            openssh-client patchelf perl pkg-config python3 python3-dev python3-venv rpm unzip xz-utils zip \
        && rm -rf /var/lib/apt/lists/*; \
    else \
        dnf install -y --setopt=install_weak_deps=False \
            binutils ca-certificates cmake diffutils findutils gcc gcc-c++ git gzip make ninja-build patch \
            openssh patchelf perl pkgconf python3 python3-devel python3-pip tar unzip which xz zip \
        && dnf clean all; \
    fi


# The package index's settings stay in this stage, which is not part of the image.
FROM toolchain AS installed
ARG PIP_INDEX_URL=
ARG PIP_TRUSTED_HOST=
# Certificates to trust, such as a proxy's: an optional ca-bundle.crt beside this file, or a mounted file.
ARG PIP_CERT=
COPY . /src/
RUN { [ ! -f /src/ca-bundle.crt ] || export PIP_CERT=/src/ca-bundle.crt; } \
    && python3 -m venv /opt/kitbuild \
    && /opt/kitbuild/bin/pip install --no-cache-dir "pip>=23.2" \
    && /opt/kitbuild/bin/pip install --no-cache-dir /src


FROM toolchain
COPY --from=installed /opt/kitbuild/ /opt/kitbuild/
# Open to every user, so that `--user "$(id -u)"` works too.
RUN ln -s /opt/kitbuild/bin/kitbuild /usr/local/bin/ && mkdir -m 1777 /project /cache
ENV KITBUILD_HOME=/cache LANG=C.UTF-8
WORKDIR /project
CMD ["kitbuild", "--help"]
