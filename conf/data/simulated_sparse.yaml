# Like a news site: few clicks, pages of 30 impressions, and users who seldom come back.
defaults: [simulated, _self_]
simulate: {rows: 60000, click_rate: 0.04, page: 30, rows_per_user: 12, rows_per_video: 60, days: 7}
