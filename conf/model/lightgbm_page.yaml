# LightGBM that also sees how each candidate compares with the others on its page.
defaults: [lightgbm, _self_]
features: {page: true}
