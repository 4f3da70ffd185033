# Include this in .gitlab-ci.yml, and add a pipeline schedule with the pattern: {{ minute }} {{ hour }} * * *
{% if secret %}
# Add {{ secret }} as a masked CI/CD variable.
{% endif %}
{{ name }}:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
    - if: $CI_PIPELINE_SOURCE == "web"
{% if runner %}
  tags: {{ runner | quoted }}
{% endif %}
  resource_group: {{ name }}
  timeout: 23h
  script:
{% if install %}
    - venv=$(mktemp -d) && python3 -m venv "$venv" && export PATH="$venv/bin:$PATH"
    - {{ ("pip install " ~ install) | quoted }}
{% endif %}
    - {{ command | quoted }}
  cache:  # the history and the kits
    key: {{ name }}
    when: always
    paths:
      - {{ report | quoted }}
  artifacts:
    when: always
    paths:
{% for file in ["index.html", "report.json", "logs"] %}
      - {{ (report ~ "/" ~ file) | quoted }}
{% endfor %}
    reports:
      junit: {{ (report ~ "/junit.xml") | quoted }}
