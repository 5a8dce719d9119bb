delegate_sources += files(
  'anthropic.c', 'ask.c', 'failure.c', 'model.c', 'openai.c', 'provider.c',
)
