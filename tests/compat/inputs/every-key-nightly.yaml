# Every key of the release; record.py holds this file to the release's schema. It is read, never run.
format: 1
name: every-key
keep: {kits: 2, nights: 5}
speed: {threshold_percent: 5}
webhook: {env: HOOK, link: "http://127.0.0.1/"}
schedule: {at: "01:30", runner: linux, install: kitbuild}
slurm: &slurm {partition: a, account: a, cpus: 2, memory: 1G, time: 6h, wait: 1h, args: --exclusive}
builds:
  - night
  - recipe: demo
    name: all
    options: {speed: 1}
    matrix: {flavor: [plain, sweet]}
    exclude: {flavor: sweet}
    track: {app: main}
    sources: {src: recipes/demo/src}
    target: aarch64
    waive: cpu
    jobs: 1
    sandbox: true
    slurm: *slurm
    image: {tag: "localhost:1/a:${flavor}-${date}-${key}", base: localhost/base, push: true, tls_verify: false,
            rpms: rpms, engine: podman, check_args: --init}
