# Every key of the release. The mirror keeps this machine's paths out of recipes, locks and bundles.
format: 1
mirrors: {"file:///upstream/": "file://@ROOT@/upstream/"}
timeout: 20s
retries: 0
unpack_limit_gb: 1
