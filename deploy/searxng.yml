use_default_settings: true
search:
  # Citewell reads the JSON format, which is off by default.
  formats: [html, json]
server:
  # Only Citewell's containers can reach it, and the limiter would take them for bots.
  limiter: false
