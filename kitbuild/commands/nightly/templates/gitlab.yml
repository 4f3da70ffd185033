# Include this in .gitlab-ci.yml, and add a pipeline schedule with the pattern: {{ minute }} {{ hour }} * * *
# Give the schedule the variable KITBUILD_NIGHTLY={{ name }}, or the description {{ name }}.
{% for secret in secrets %}
# Add {{ secret }} as a masked CI/CD variable.
{% endfor %}
{{ name }}:
  stage: {{ stage | quoted }}  # it must be one of the pipeline's stages
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_PIPELINE_SCHEDULE_DESCRIPTION == "{{ name }}"
    - if: $CI_PIPELINE_SOURCE == "schedule" && $KITBUILD_NIGHTLY == "{{ name }}"
    - if: $CI_PIPELINE_SOURCE == "web" && $KITBUILD_NIGHTLY == "{{ name }}"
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
