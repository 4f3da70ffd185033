{% macro expression(text) %}{{ "${{ " ~ text ~ " }}" }}{% endmacro %}
{% set key = name ~ "-" ~ expression("github.run_id") ~ "-" ~ expression("github.run_attempt") %}
# .github/workflows/{{ name }}.yml
name: {{ name }}
on:
  schedule:
    - cron: "{{ minute }} {{ hour }} * * *"  # UTC
  workflow_dispatch:
permissions:
  contents: read
concurrency:
  group: {{ name }}
jobs:
  nightly:
    runs-on: {{ (runner or ["self-hosted", "linux"]) | quoted }}
    timeout-minutes: 1380
    steps:
      - uses: actions/checkout@v4
{% if install %}
      - name: Install kitbuild
        run: |
          python3 -m venv "$RUNNER_TEMP/kitbuild"
          "$RUNNER_TEMP/kitbuild/bin/pip" install {{ install }}
          echo "$RUNNER_TEMP/kitbuild/bin" >> "$GITHUB_PATH"
{% endif %}
      - name: Restore the history and the kits
        uses: actions/cache/restore@v4
        with:
          path: {{ report | quoted }}
          key: {{ key }}
          restore-keys: {{ name }}-
      - name: Build
        run: {{ command | quoted }}
{% if secret %}
        env:
          {{ secret }}: {{ expression("secrets." ~ secret) }}
{% endif %}
      - name: Save the history and the kits
        if: always()
        uses: actions/cache/save@v4
        with:
          path: {{ report | quoted }}
          key: {{ key }}
      - name: Upload the report
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: {{ name }}
          path: |
{% for file in ["index.html", "report.json", "junit.xml", "logs"] %}
            {{ report }}/{{ file }}
{% endfor %}
