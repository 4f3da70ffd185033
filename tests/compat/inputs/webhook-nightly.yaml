# `url` cannot stand beside `env`.
format: 1
webhook: {url: "http://127.0.0.1/"}
builds: night
