library_sources += files(
  'classify.c',
  'exact_losses.c',
  'layer.c',
  'model.c',
  'predict.c',
  'report_fields.c',
  'score.c',
)
