# Few users and videos, each with a long history.
defaults: [simulated, _self_]
simulate: {rows: 60000, rows_per_user: 250, rows_per_video: 120}
