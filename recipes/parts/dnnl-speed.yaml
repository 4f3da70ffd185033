# Times oneDNN's matmul. Recipes that extend this have the same figures, so their kits can be compared.
format: 1

options:
  shapes:
    default: ""
    path: true
    help: A benchdnn batch file of matmul problems to time, in place of the recipe's; this compiles nothing
  check_shapes:
    default: off
    help: "shapes: also compare their results with benchdnn's reference, which is slow for large ones"
    choices: [off, on]

variables:
  benchdnn: tests  # its directory in the kit
  independent_reference: ""

requires:
  - {file: "${shapes}", for: verify, unless: &default {shapes: ""}}

verify:
  - name: matmul speed
    when: {ARCH: "${HOST_ARCH}"}  # an emulator's speed says nothing
    timeout: 30m
    benchdnn:
      program: ${benchdnn}/benchdnn
      args:
        - --matmul
        - ${independent_reference}
        - --stag=abx  # row-major, as frameworks pass their tensors
        - --wtag=abx
        - --dtag=abx
        - "1x768:768x3072"
        - "2x128x64:2x64x128"
        - {value: "--batch=${shapes}", when: {check_shapes: on}, unless: *default}
      min_passed: 2
      perf:
        - --max-ms-per-prb=50
        - --matmul
        - --stag=abx
        - --wtag=abx
        - --dtag=abx
        - {value: "--batch=${shapes}", unless: *default}
        # BERT-base on 128 tokens, ResNet-50 on 32 images, DLRM on 256 samples, and GPT-2 on one token.
        - {value: "128x768:768x768_nbert_projection", when: *default}
        - {value: "128x768:768x3072_nbert_feed_forward", when: *default}
        - {value: "12x128x64:12x64x128_nbert_attention", when: *default}
        - {value: "32x2048:2048x1000_nresnet50_classifier", when: *default}
        - {value: "256x512:512x256_ndlrm_bottom_mlp", when: *default}
        - {value: "1x768:768x3072_ngpt2_decode", when: *default}
