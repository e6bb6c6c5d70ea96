# With no cloud route to fall back on, a wrong local route fails instead of calling out.
- id: llm-deepseek
  disabled: true
- id: web-search-deepseek
  disabled: true
