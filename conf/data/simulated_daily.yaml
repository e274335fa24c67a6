# Like a daily export: the rows of one day share a time, so none of them sees another.
defaults: [simulated, _self_]
simulate: {rows: 60000, tick_seconds: 86400, days: 60}
