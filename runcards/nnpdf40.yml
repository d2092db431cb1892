# The data of NNPDF4.0 (arXiv:2109.02653) with the official theory. All else is the default.
#   n3fit fetch nnpdf40 && n3fit run nnpdf40 -n 100
# The theory has truncated evolution, so writing the set needs the extra `eko`.
description: NNPDF4.0-like global fit at NNLO

dataset_inputs:
# Charged leptons on fixed targets
- {dataset: NMC_NC_NOTFIXED_EM-F2, variant: legacy_dw}
- {dataset: NMC_NC_NOTFIXED_P_EM-SIGMARED, variant: legacy}
- {dataset: SLAC_NC_NOTFIXED_P_EM-F2, variant: legacy_dw}
- {dataset: SLAC_NC_NOTFIXED_D_EM-F2, variant: legacy_dw}
- {dataset: BCDMS_NC_NOTFIXED_P_EM-F2, variant: legacy_dw}
- {dataset: BCDMS_NC_NOTFIXED_D_EM-F2, variant: legacy_dw}
# Neutrinos; MAS holds the NNLO charm-mass corrections
- {dataset: CHORUS_CC_NOTFIXED_PB_NU-SIGMARED, variant: legacy_dw}
- {dataset: CHORUS_CC_NOTFIXED_PB_NB-SIGMARED, variant: legacy_dw}
- {dataset: NUTEV_CC_NOTFIXED_FE_NU-SIGMARED, variant: legacy_dw, cfac: [MAS]}
- {dataset: NUTEV_CC_NOTFIXED_FE_NB-SIGMARED, variant: legacy_dw, cfac: [MAS]}
# HERA
- {dataset: HERA_NC_318GEV_EM-SIGMARED, variant: legacy}
- {dataset: HERA_NC_225GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_251GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_300GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_318GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_CC_318GEV_EM-SIGMARED, variant: legacy}
- {dataset: HERA_CC_318GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_318GEV_EAVG_CHARM-SIGMARED, variant: legacy}
- {dataset: HERA_NC_318GEV_EAVG_BOTTOM-SIGMARED, variant: legacy}
# Drell-Yan on fixed targets
- {dataset: DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO, variant: legacy}
- {dataset: DYE866_Z0_800GEV_PXSEC, variant: legacy}
- {dataset: DYE605_Z0_38P8GEV_DW_PXSEC, variant: legacy}
- {dataset: DYE906_Z0_120GEV_DW_PDXSECRATIO, variant: legacy, cfac: [ACC]}
# W and Z production
- {dataset: CDF_Z0_1P96TEV_ZRAP, variant: legacy}
- {dataset: D0_Z0_1P96TEV_ZRAP, variant: legacy}
- {dataset: D0_WPWM_1P96TEV_ASY, variant: legacy}
- {dataset: ATLAS_WPWM_7TEV_36PB_ETA, variant: legacy}
- {dataset: ATLAS_Z0_7TEV_36PB_ETA, variant: legacy}
- {dataset: ATLAS_Z0_7TEV_49FB_HIMASS, variant: legacy}
- {dataset: ATLAS_Z0_7TEV_LOMASS_M, variant: legacy}
- {dataset: ATLAS_WPWM_7TEV_46FB_CC-ETA, variant: legacy}
- {dataset: ATLAS_Z0_7TEV_46FB_CC-Y, variant: legacy}
- {dataset: ATLAS_Z0_7TEV_46FB_CF-Y, variant: legacy}
- {dataset: ATLAS_Z0_8TEV_HIMASS_M-Y, variant: legacy}
- {dataset: ATLAS_Z0_8TEV_LOWMASS_M-Y, variant: legacy}
- {dataset: ATLAS_Z0_13TEV_TOT, variant: legacy, cfac: [NRM]}
- {dataset: ATLAS_WPWM_13TEV_TOT, variant: legacy, cfac: [NRM]}
- {dataset: ATLAS_WJ_8TEV_WP-PT, variant: legacy}
- {dataset: ATLAS_WJ_8TEV_WM-PT, variant: legacy}
- {dataset: ATLAS_Z0J_8TEV_PT-M, variant: legacy_10}
- {dataset: ATLAS_Z0J_8TEV_PT-Y, variant: legacy_10}
- {dataset: CMS_WPWM_7TEV_ELECTRON_ASY}
- {dataset: CMS_WPWM_7TEV_MUON_ASY, variant: legacy}
- {dataset: CMS_Z0_7TEV_DIMUON_2D}
- {dataset: CMS_WPWM_8TEV_MUON_Y, variant: legacy}
- {dataset: CMS_Z0J_8TEV_PT-Y, variant: legacy_10, cfac: [NRM]}
- {dataset: LHCB_Z0_7TEV_DIELECTRON_Y}
- {dataset: LHCB_Z0_8TEV_DIELECTRON_Y}
- {dataset: LHCB_WPWM_7TEV_MUON_Y, cfac: [NRM]}
- {dataset: LHCB_Z0_7TEV_MUON_Y, cfac: [NRM]}
- {dataset: LHCB_WPWM_8TEV_MUON_Y, cfac: [NRM]}
- {dataset: LHCB_Z0_8TEV_MUON_Y, cfac: [NRM]}
- {dataset: LHCB_Z0_13TEV_DIMUON-Y}
- {dataset: LHCB_Z0_13TEV_DIELECTRON-Y}
# Top quarks
- {dataset: ATLAS_TTBAR_7TEV_TOT_X-SEC, variant: legacy}
- {dataset: ATLAS_TTBAR_8TEV_TOT_X-SEC, variant: legacy}
- {dataset: ATLAS_TTBAR_13TEV_TOT_X-SEC, variant: legacy}
- {dataset: ATLAS_TTBAR_8TEV_LJ_DIF_YT-NORM, variant: legacy}
- {dataset: ATLAS_TTBAR_8TEV_LJ_DIF_YTTBAR-NORM, variant: legacy}
- {dataset: ATLAS_TTBAR_8TEV_2L_DIF_YTTBAR-NORM, variant: legacy}
- {dataset: ATLAS_SINGLETOP_7TEV_TCHANNEL-XSEC, variant: legacy}
- {dataset: ATLAS_SINGLETOP_13TEV_TCHANNEL-XSEC, variant: legacy}
- {dataset: ATLAS_SINGLETOP_7TEV_T-Y-NORM, variant: legacy}
- {dataset: ATLAS_SINGLETOP_7TEV_TBAR-Y-NORM, variant: legacy}
- {dataset: ATLAS_SINGLETOP_8TEV_T-RAP-NORM, variant: legacy}
- {dataset: ATLAS_SINGLETOP_8TEV_TBAR-RAP-NORM, variant: legacy}
- {dataset: CMS_TTBAR_7TEV_TOT_X-SEC, variant: legacy}
- {dataset: CMS_TTBAR_8TEV_TOT_X-SEC, variant: legacy}
- {dataset: CMS_TTBAR_13TEV_TOT_X-SEC, variant: legacy}
- {dataset: CMS_TTBAR_8TEV_LJ_DIF_YTTBAR-NORM, variant: legacy}
- {dataset: CMS_TTBAR_5TEV_TOT_X-SEC, variant: legacy}
- {dataset: CMS_TTBAR_8TEV_2L_DIF_MTTBAR-YT-NORM, variant: legacy}
- {dataset: CMS_TTBAR_13TEV_2L_DIF_YT, variant: legacy}
- {dataset: CMS_TTBAR_13TEV_LJ_2016_DIF_YT, variant: legacy}
- {dataset: CMS_SINGLETOP_7TEV_TCHANNEL-XSEC, variant: legacy}
- {dataset: CMS_SINGLETOP_8TEV_TCHANNEL-XSEC, variant: legacy}
- {dataset: CMS_SINGLETOP_13TEV_TCHANNEL-XSEC, variant: legacy}
# Jets and photons
- {dataset: ATLAS_1JET_8TEV_R06_PTY, variant: legacy_decorrelated}
- {dataset: ATLAS_2JET_7TEV_R06_M12Y, variant: legacy}
- {dataset: ATLAS_PH_13TEV_XSEC, variant: legacy, cfac: [EWK]}
- {dataset: CMS_2JET_7TEV_M12-Y, variant: legacy}
- {dataset: CMS_1JET_8TEV_PTY, variant: legacy}

theory: {theoryid: 40_000_000}
datacuts: {t0pdfset: NNPDF40_nnlo_as_01180}
validation: split   # as in NNPDF4.0; the default, `mirrored`, gives narrower and faithful bands

positivity:
  posdatasets:
  - {dataset: NNPDF_POS_2P24GEV_F2U, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_F2D, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_F2S, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_F2C, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_FLL, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XGL, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XUQ, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XUB, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XDQ, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XDB, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XSQ, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XSB, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_DYU, maxlambda: 1e10}
  - {dataset: NNPDF_POS_2P24GEV_DYD, maxlambda: 1e10}
  - {dataset: NNPDF_POS_2P24GEV_DYS, maxlambda: 1e10}

# Where positivity is imposed
added_filter_rules:
- {dataset: NNPDF_POS_2P24GEV_F2C, rule: x < 0.74}
- {dataset: NNPDF_POS_2P24GEV_FLL, rule: x > 5e-7}
- {dataset: NNPDF_POS_2P24GEV_XGL, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XUQ, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XUB, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XDQ, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XDB, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XSQ, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XSB, rule: x > 0.1}

integrability:
  integdatasets:
  - {dataset: NNPDF_INTEG_3GEV_XT3, maxlambda: 100}
  - {dataset: NNPDF_INTEG_3GEV_XT8, maxlambda: 100}
