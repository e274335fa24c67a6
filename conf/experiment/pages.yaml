# For a log with pages: GMT and trees, with and without the page's other candidates.
overrides: ["seed=0,1,2"]
variants:
  gmt: []
  gmt-page: [model=gmt_page]
  lightgbm: [model=lightgbm]
  lightgbm-page: [model=lightgbm_page]
  popularity: [model=popularity]
