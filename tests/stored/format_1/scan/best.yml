# Written by `n3fit scan`, with the hash c0283eee3ae7
# `parameters` are those of trial 1.
description: A very small scan, kept to test that stored folders still open
dataset_inputs:
- {dataset: SLAC_NC_NOTFIXED_D_EM-F2, variant: legacy_dw}
- {dataset: HERA_NC_300GEV_EP-SIGMARED, variant: legacy}
theory: {theoryid: 90000001}
datacuts: {t0pdfset: n3fit_dis_t0}
fitting: {savepseudodata: false}
parameters:
  nodes_per_layer: [6, 8]
  activation_per_layer: [tanh, linear]
  initializer: glorot_normal
  layer_type: dense
  dropout: 0.0
  epochs: 500
  stopping_patience: 0.6
  stopping_delta: 0.0
  threshold_chi2: 10.0
  optimizer: {optimizer_name: Nadam, learning_rate: 0.01, clipnorm: 1.0}
  positivity: {threshold: 1.0e-06}
  integrability: {}
