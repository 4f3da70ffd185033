def tf_copts():
    return ["-fno-exceptions"]
