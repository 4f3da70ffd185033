format: 1
name: night
options: {speed: 100}
sources:
  app: {git: "file:///upstream/app", ref: v1}
prepare: {series: demo, in: app}
artifacts: {copy: app/answer.c}
verify: {name: speed, run: echo "$speed GFLOPS", figures: {gflops: "([0-9.]+) GFLOPS"}}
