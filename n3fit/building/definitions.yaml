# The tables of the datasets that `n3fit theory build` knows: see docs/building.md for the keys.

# Charged leptons on fixed targets
NMC_NC_NOTFIXED_EM-F2:
  NMC_NC_EM_D_F2: {observable: F2_total, target: isoscalar}
  NMC_NC_EM_P_F2: {observable: F2_total}
NMC_NC_NOTFIXED_P_EM-SIGMARED:
  NMC_NC_EM_P_SIGMARED: {observable: XSHERANC_total, x: xraw}
SLAC_NC_NOTFIXED_P_EM-F2:
  SLAC_NC_EM_P_F2: {observable: F2_total}
SLAC_NC_NOTFIXED_D_EM-F2:
  SLAC_NC_EM_D_F2: {observable: F2_total, target: isoscalar}
BCDMS_NC_NOTFIXED_P_EM-F2:
  BCDMS_NC_100GEV_EM_P_F2: {observable: F2_total, bins: 97}
  BCDMS_NC_120GEV_EM_P_F2: {observable: F2_total, bins: 99}
  BCDMS_NC_200GEV_EM_P_F2: {observable: F2_total, bins: 79}
  BCDMS_NC_280GEV_EM_P_F2: {observable: F2_total, bins: 76}
BCDMS_NC_NOTFIXED_D_EM-F2:
  BCDMS_NC_100GEV_EM_D_F2: {observable: F2_total, target: isoscalar, bins: 99}
  BCDMS_NC_200GEV_EM_D_F2: {observable: F2_total, target: isoscalar, bins: 79}
  BCDMS_NC_280GEV_EM_D_F2: {observable: F2_total, target: isoscalar, bins: 76}

# Neutrinos
CHORUS_CC_NOTFIXED_PB_NU-SIGMARED:
  CHORUS_CC_NU_PB_SIGMARED: {observable: XSCHORUSCC_total, current: CC, beam: neutrino, target: lead}
CHORUS_CC_NOTFIXED_PB_NB-SIGMARED:
  CHORUS_CC_NB_PB_SIGMARED: {observable: XSCHORUSCC_total, current: CC, beam: antineutrino, target: lead}
NUTEV_CC_NOTFIXED_FE_NU-SIGMARED:
  NUTEV_CC_NU_FE_SIGMARED: {observable: XSNUTEVCC_charm, current: CC, beam: neutrino, target: iron}
NUTEV_CC_NOTFIXED_FE_NB-SIGMARED:
  NUTEV_CC_NB_FE_SIGMARED: {observable: XSNUTEVCC_charm, current: CC, beam: antineutrino, target: iron}

# HERA
HERA_NC_318GEV_EM-SIGMARED:
  HERA_NC_318GEV_EM_SIGMARED: {observable: XSHERANC_total, beam: electron}
HERA_NC_225GEV_EP-SIGMARED:
  HERA_NC_225GEV_EP_SIGMARED: {observable: XSHERANC_total, beam: positron}
HERA_NC_251GEV_EP-SIGMARED:
  HERA_NC_251GEV_EP_SIGMARED: {observable: XSHERANC_total, beam: positron}
HERA_NC_300GEV_EP-SIGMARED:
  HERA_NC_300GEV_EP_SIGMARED: {observable: XSHERANC_total, beam: positron}
HERA_NC_318GEV_EP-SIGMARED:
  HERA_NC_318GEV_EP_SIGMARED: {observable: XSHERANC_total, beam: positron}
HERA_CC_318GEV_EM-SIGMARED:
  HERA_CC_318GEV_EM_SIGMARED: {observable: XSHERACC_total, current: CC, beam: electron}
HERA_CC_318GEV_EP-SIGMARED:
  HERA_CC_318GEV_EP_SIGMARED: {observable: XSHERACC_total, current: CC, beam: positron}
HERA_NC_318GEV_EAVG_CHARM-SIGMARED:
  HERA_NC_318GEV_EAVG_SIGMARED_CHARM: {observable: XSHERANCAVG_charm}
HERA_NC_318GEV_EAVG_BOTTOM-SIGMARED:
  HERA_NC_318GEV_EAVG_SIGMARED_BOTTOM: {observable: XSHERANCAVG_bottom}

# Positivity
NNPDF_POS_2P24GEV_F2U:
  NNPDF_POS_F2U_40: {observable: F2_light, current: EM, charge: up, target_mass: false}
NNPDF_POS_2P24GEV_F2D:
  NNPDF_POS_F2D_40: {observable: F2_light, current: EM, charge: down, target_mass: false}
NNPDF_POS_2P24GEV_F2S:
  NNPDF_POS_F2S_40: {observable: F2_light, current: EM, charge: strange, target_mass: false}
NNPDF_POS_2P24GEV_F2C:
  NNPDF_POS_F2C_40: {observable: F2_charm, current: EM, target_mass: false}
NNPDF_POS_2P24GEV_F2C-17PTS:
  NNPDF_POS_F2C_40_17PTS: {observable: F2_charm, current: EM, target_mass: false}
NNPDF_POS_2P24GEV_FLL:
  NNPDF_POS_FLL_40: {observable: FL_light, current: EM, target_mass: false}
NNPDF_POS_2P24GEV_FLL-19PTS:
  NNPDF_POS_FLL_40_19PTS: {observable: FL_light, current: EM, target_mass: false}
NNPDF_POS_2P24GEV_XUQ:
  NNPDF_POS_UP_40: {parton: u}
NNPDF_POS_2P24GEV_XUB:
  NNPDF_POS_ANTI_UP_40: {parton: ubar}
NNPDF_POS_2P24GEV_XDQ:
  NNPDF_POS_DOWN_40: {parton: d}
NNPDF_POS_2P24GEV_XDB:
  NNPDF_POS_ANTI_DOWN_40: {parton: dbar}
NNPDF_POS_2P24GEV_XSQ:
  NNPDF_POS_STRANGE_40: {parton: s}
NNPDF_POS_2P24GEV_XSB:
  NNPDF_POS_ANTI_STRANGE_40: {parton: sbar}
NNPDF_POS_2P24GEV_XCQ:
  NNPDF_POS_CHARM_40: {parton: c}
NNPDF_POS_2P24GEV_XGL:
  NNPDF_POS_GLUON_40: {parton: g}

# Integrability
NNPDF_INTEG_3GEV_XT3:
  INTEGXT3: {parton: t3}
NNPDF_INTEG_3GEV_XT8:
  INTEGXT8: {parton: t8}
NNPDF_INTEG_3GEV_XV:
  NNPDF_INTEG_XV_40: {parton: v}
NNPDF_INTEG_3GEV_XV3:
  NNPDF_INTEG_XV3_40: {parton: v3}
NNPDF_INTEG_3GEV_XV8:
  NNPDF_INTEG_XV8_40: {parton: v8}

# Polarised DIS. The deuteron's data are per nucleon, and are not corrected for its D wave.
COMPASS15_NC_NOTFIXED_MUP_G1:
  COMPASS15_NC_NOTFIXED_MUP_G1: {observable: g1_total, current: EM}
COMPASS15_NC_NOTFIXED_MUD_G1:
  COMPASS15_NC_NOTFIXED_MUD_G1: {observable: g1_total, current: EM, target: isoscalar, d_wave: 0.05}
E142_NC_NOTFIXED_EN_G1:
  E142_NC_NOTFIXED_EN_G1: {observable: g1_total, current: EM, target: neutron}
E143_NC_NOTFIXED_EP_G1:
  E143_NC_NOTFIXED_EP_G1: {observable: g1_total, current: EM}
E143_NC_NOTFIXED_ED_G1:
  E143_NC_NOTFIXED_ED_G1: {observable: g1_total, current: EM, target: isoscalar, d_wave: 0.05}
E154_NC_9GEV_EN_G1:
  E154_NC_9GEV_EN_G1: {observable: g1_total, current: EM, target: neutron}
EMC_NC_NOTFIXED_MUP_G1:
  EMC_NC_NOTFIXED_MUP_G1: {observable: g1_total, current: EM}
HERMES97_NC_7GEV_EN_G1:
  HERMES97_NC_7GEV_EN_G1: {observable: g1_total, current: EM, target: neutron}
HERMES_NC_7GEV_EP_G1:
  HERMES_NC_7GEV_EP_G1: {observable: g1_total, current: EM}
HERMES_NC_7GEV_ED_G1:
  HERMES_NC_7GEV_ED_G1: {observable: g1_total, current: EM, target: isoscalar, d_wave: 0.05}
JLABE97_NC_NOTFIXED_EN_G1:
  JLABE97_NC_NOTFIXED_EN_G1: {observable: g1_total, current: EM, target: neutron}
SMC_NC_NOTFIXED_MUP_G1:
  SMC_NC_NOTFIXED_MUP_G1: {observable: g1_total, current: EM}
SMC_NC_NOTFIXED_MUD_G1:
  SMC_NC_NOTFIXED_MUD_G1: {observable: g1_total, current: EM, target: isoscalar, d_wave: 0.05}
E155_NC_9GEV_EP_G1F1RATIO:
  E155_NC_9GEV_EP_G1: {observable: g1_total, current: EM}
  E155_NC_9GEV_EP_F1: {observable: F1_total, current: EM}
E155_NC_9GEV_EN_G1F1RATIO:
  E155_NC_9GEV_EN_G1: {observable: g1_total, current: EM, target: neutron}
  E155_NC_9GEV_EN_F1: {observable: F1_total, current: EM, target: neutron}
JLABE06_NC_3GEV_EN_G1F1RATIO:
  JLABE06_NC_3GEV_EN_G1: {observable: g1_total, current: EM, target: neutron}
  JLABE06_NC_3GEV_EN_F1: {observable: F1_total, current: EM, target: neutron}
JLABE99_NC_3GEV_EN_G1F1RATIO:
  JLABE99_NC_3GEV_EN_G1: {observable: g1_total, current: EM, target: neutron}
  JLABE99_NC_3GEV_EN_F1: {observable: F1_total, current: EM, target: neutron}
JLABEG1B_NC_NOTFIXED_EP_G1F1RATIO:
  JLABEG1B_NC_NOTFIXED_EP_G1: {observable: g1_total, current: EM}
  JLABEG1B_NC_NOTFIXED_EP_F1: {observable: F1_total, current: EM}
JLABEG1B_NC_NOTFIXED_ED_G1F1RATIO:
  JLABEG1B_NC_NOTFIXED_ED_G1: {observable: g1_total, current: EM, target: isoscalar, d_wave: 0.05}
  JLABEG1B_NC_NOTFIXED_ED_F1: {observable: F1_total, current: EM, target: isoscalar}
JLABEG1DVCS_NC_3GEV_EP_G1F1RATIO:
  JLABEG1DVCS_NC_3GEV_EP_G1: {observable: g1_total, current: EM}
  JLABEG1DVCS_NC_3GEV_EP_F1: {observable: F1_total, current: EM}
JLABEG1DVCS_NC_5GEV_ED_G1F1RATIO:
  JLABEG1DVCS_NC_5GEV_ED_G1: {observable: g1_total, current: EM, target: isoscalar, d_wave: 0.05}
  JLABEG1DVCS_NC_5GEV_ED_F1: {observable: F1_total, current: EM, target: isoscalar}
SMCSX_NC_17GEV_MUP_G1F1RATIO:
  SMCSX_NC_17GEV_MUP_G1: {observable: g1_total, current: EM}
  SMCSX_NC_17GEV_MUP_F1: {observable: F1_total, current: EM}
SMCSX_NC_24GEV_MUD_G1F1RATIO:
  SMCSX_NC_24GEV_MUD_G1: {observable: g1_total, current: EM, target: isoscalar, d_wave: 0.05}
  SMCSX_NC_24GEV_MUD_F1: {observable: F1_total, current: EM, target: isoscalar}

# The bounds |Δf| ≤ f
NNPDF_POS_2P24GEV_XGL-POLARIZED:
  NNPDF_POS_GLUON: {parton: g}
  NNPDF_POS_DGLUON: {parton: g, polarised: true}
NNPDF_POS_2P24GEV_XUQ-POLARIZED:
  NNPDF_POS_UP: {parton: u}
  NNPDF_POS_DUP: {parton: u, polarised: true}
NNPDF_POS_2P24GEV_XUB-POLARIZED:
  NNPDF_POS_ANTI_UP: {parton: ubar}
  NNPDF_POS_ANTI_DUP: {parton: ubar, polarised: true}
NNPDF_POS_2P24GEV_XDQ-POLARIZED:
  NNPDF_POS_DOWN: {parton: d}
  NNPDF_POS_DDOWN: {parton: d, polarised: true}
NNPDF_POS_2P24GEV_XDB-POLARIZED:
  NNPDF_POS_ANTI_DOWN: {parton: dbar}
  NNPDF_POS_ANTI_DDOWN: {parton: dbar, polarised: true}
NNPDF_POS_2P24GEV_XSQSUM-POLARIZED:
  NNPDF_POS_STRANGE: {parton: s}
  NNPDF_POS_DSTRANGE: {parton: s, polarised: true}
  NNPDF_POS_ANTI_STRANGE: {parton: sbar}
  NNPDF_POS_ANTI_DSTRANGE: {parton: sbar, polarised: true}

# Polarised integrability
NNPDF_INTEG_1GEV_XGL-POLARIZED:
  NNPDF_INTEG_DG: {parton: g, polarised: true}
NNPDF_INTEG_1GEV_XSIGMA-POLARIZED:
  NNPDF_INTEG_DSIGMA: {parton: sng, polarised: true}
NNPDF_INTEG_1GEV_XV-POLARIZED:
  NNPDF_INTEG_DV: {parton: v, polarised: true}
NNPDF_INTEG_1GEV_XV3-POLARIZED:
  NNPDF_INTEG_DV3: {parton: v3, polarised: true}
