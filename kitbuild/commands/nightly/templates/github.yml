{% macro expression(text) %}{{ "${{ " ~ text ~ " }}" }}{% endmacro %}
{# restore-keys match by prefix, so the name ends with a character that no name has. #}
{% set key = name ~ "." ~ expression("github.run_id") ~ "-" ~ expression("github.run_attempt") %}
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
          "$RUNNER_TEMP/kitbuild/bin/pip" install "pip>=23.2"
          "$RUNNER_TEMP/kitbuild/bin/pip" install {{ install }}
          echo "$RUNNER_TEMP/kitbuild/bin" >> "$GITHUB_PATH"
{% endif %}
      - name: Restore the history and the kits
        id: history
        uses: actions/cache/restore@v4
        with:
          path: {{ report | quoted }}
          key: {{ key }}
          restore-keys: {{ name }}.
      - name: Look for a history under the key of kitbuild 0.1.0
        id: older
        if: "!steps.history.outputs.cache-matched-key"
        uses: actions/cache/restore@v4
        with:
          path: {{ report | quoted }}
          key: {{ key }}
          restore-keys: {{ name }}-
          lookup-only: true
      - name: Check that it is not that of a nightly with a longer name
        id: own
        if: steps.older.outputs.cache-matched-key
        env:
          KEY: {{ expression("steps.older.outputs.cache-matched-key") }}
        run: |
          if echo "$KEY" | grep -Eqx '{{ name }}-[0-9]+-[0-9]+'; then echo "key=$KEY" >> "$GITHUB_OUTPUT"; fi
      - name: Restore that history
        if: steps.own.outputs.key
        uses: actions/cache/restore@v4
        with:
          path: {{ report | quoted }}
          key: {{ expression("steps.own.outputs.key") }}
      - name: Build
        run: {{ command | quoted }}
{% if secrets %}
        env:
{% for secret in secrets %}
          {{ secret }}: {{ expression("secrets." ~ secret) }}
{% endfor %}
{% endif %}
      - name: Save the history and the kits
        if: always()
        uses: actions/cache/save@v4
        with:
          path: {{ report | quoted }}
          key: {{ key }}
      - name: Upload the report
        if: always()
{% if server == "github" %}
        uses: actions/upload-artifact@v4  # on GitHub Enterprise Server or Gitea, set `server` under `schedule`
{% else %}
        uses: actions/upload-artifact@v3  # v4 runs only on GitHub's own servers
{% endif %}
        with:
          name: {{ name }}
          path: |
{% for file in ["index.html", "report.json", "junit.xml", "logs"] %}
            {{ report }}/{{ file }}
{% endfor %}
