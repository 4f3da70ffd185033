format: 1
builds:
  - {recipe: night, name: tracked, track: {app: main}}
