format: 1
name: faults
options:
  fault: {default: step, choices: [step, host, source, patch, check, wait]}
requires: {tool: no-such-tool, apt: no-such-tool, dnf: no-such-tool, when: {fault: host}}
sources:
  app: {git: "file:///upstream/app", ref: v2, when: {fault: patch}}
  absent: {url: "file:///upstream/absent.tar", when: {fault: source}}
prepare: {series: demo, in: app, when: {fault: patch}}
build:
  - {run: echo broken; false, when: {fault: step}}
  - {name: waiting, run: sleep 60, when: {fault: wait}}
verify: {run: echo wrong, expect: right}
