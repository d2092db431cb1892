description: A very small fit, kept to test that stored folders still open
dataset_inputs:
- {dataset: SLAC_NC_NOTFIXED_D_EM-F2, variant: legacy_dw}
- {dataset: HERA_NC_300GEV_EP-SIGMARED, variant: legacy}
theory: {theoryid: 90_000_001}
datacuts: {t0pdfset: n3fit_dis_t0}
save: weights.h5
fitting: {savepseudodata: false}
parameters:
  nodes_per_layer: [6, 8]
  epochs: 500
  stopping_patience: 1
  optimizer: {learning_rate: 0.01}
