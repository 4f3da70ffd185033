kitbuild: [-C 1, --version, --install-completion, --show-completion]
kitbuild build: [-o 1, --option 1, --out 1, --source 1, --ref 1, -j 1, --jobs 1, --target 1, --clean,
  --resume, --offline, --locked, --sandbox, --waive 1, --bundle 1, --no-ccache, --dry-run, --json, -C
    1]
kitbuild repro: [-o 1, --option 1, --source 1, --ref 1, -j 1, --jobs 1, --target 1, --offline, --locked,
  --sandbox, --waive 1, --json, -C 1]
kitbuild why: [-o 1, --option 1, --out 1, --source 1, --ref 1, --target 1, --locked, --sandbox, --waive
    1, --json, -C 1]
kitbuild doctor: [-o 1, --option 1, --target 1, --sandbox, --waive 1, --json, -C 1]
kitbuild logs: [-o 1, --option 1, --target 1, --list, --json, -C 1]
kitbuild shell: [-o 1, --option 1, --target 1, -c 1, --command 1, -C 1]
kitbuild verify: [-o 1, --option 1, --waive 1, --json]
kitbuild lock: [--update, --only 1, -o 1, --option 1, --target 1, --json, -C 1]
kitbuild list: [--json, -C 1]
kitbuild show: [-o 1, --option 1, --target 1, --json, -C 1]
kitbuild lint: [--json, -C 1]
kitbuild schema: [--json]
kitbuild new: [--from 1, --json, -C 1]
kitbuild patch: []
kitbuild patch check: [-o 1, --option 1, --source 1, --ref 1, --target 1, --offline, --json, -C 1]
kitbuild patch edit: [--dir 1, --series 1, --in 1, -o 1, --option 1, --source 1, --ref 1, --target 1,
  --offline, --json, -C 1]
kitbuild patch save: [--refresh, --json, -C 1]
kitbuild patch rebase: [--dir 1, --series 1, --in 1, -o 1, --option 1, --source 1, --ref 1, --old-source
    1, --old-ref 1, --no-save, --target 1, --offline, --json, -C 1]
kitbuild bundle: [--to 1, -o 1, --option 1, --target 1, --host 1, --python 1, --source 1, --ref 1, --locked,
  --waive 1, --partial, --json, -C 1]
kitbuild image: [--emit 1, --tag 1, -t 1, --kit 1, --oci 1, --push, --base 1, --rpms 1, -o 1, --option
    1, --source 1, --ref 1, --target 1, --waive 1, -j 1, --jobs 1, --locked, --engine 1, --pull 1, --no-cache,
  --tls-verify, --no-tls-verify, --check-arg 1, --json, -C 1]
kitbuild nightly: [--report 1, --slurm, --emit 1, --to 1, --dry-run, --json, -C 1]
kitbuild cache: [--json]
kitbuild cache info: [--json]
kitbuild cache prune: [--older-than 1, --all, --dry-run, --json]
