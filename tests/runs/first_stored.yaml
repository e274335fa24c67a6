# Every section and every model's settings, as the first release that had it stored them.
# Add a new section or model here. A new setting goes into gmtctr/runs/upgrade.py, never here.
job:
  graph: {relations: null, non_clicks: true, similarity: {form: weighted, k: 5, groups: null}, sampler: greedy,
    neighbours: 19, budgets: {}, max_hops: null, max_edges_read: 32, recency: 0.0, metapaths: []}
  features: {history: false}
  visibility: rolling
  delay: 0s
  seed: 0
  data: {path: log.csv, columns: [], separator: null, encoding: null, name: log, root: null, seed: 0, simulate: {
      rows: 30000, rows_per_user: 25.0, rows_per_video: 30.0, click_rate: 0.3, page: 1, tick_seconds: 1,
      days: 28, rule: null, match: 0.5}, download: {files: [{url: 'https://example.org/log.zip', checksum: 'md5:00000000000000000000000000000000'}],
      folder: .}, user: user, item: item, time: null, time_format: null, label: click, threshold: null,
    context: [], outcomes: [], keep: [], baseline_score: null, anonymous: [], users: {path: t.csv, columns: [],
      separator: null, encoding: null, key: null, features: null, created: null, valid_from: null},
    items: {path: t.csv, columns: [], separator: null, encoding: null, key: null, features: null, created: null,
      valid_from: null}, entities: {shop: {path: t.csv, columns: [], separator: null, encoding: null,
        key: shop, features: null, created: null, valid_from: null}}, relations: {friends: {path: t.csv,
        columns: [], separator: null, encoding: null, between: [a, b], types: null, time: null}}, categorical: [],
    numeric: [], lists: {}, decimal: null, derive: {day: {source: time, pattern: null, divisor: 10.0}},
    min_count: 5, hash: {}, drop: {}, drop_duplicates: false, negative_rate: 1.0, split: {fractions: [
        0.8, 0.1, 0.1], random: false, dates: null, column: null, valid: null, test: null, hold_out: true},
    negatives: {sampler: popularity, per_positive: 1}, targets: [{name: like, label: null, positive: [],
        threshold: null, label_time: null, window: null, given: null}]}
  trainer: {max_epochs: 30, max_steps: null, batch_size: 512, learning_rate: 0.002, weight_decay: 0.0, embedding_l2: 0.0,
    embedding_prior: 0.0, clip: 10.0, id_dropout: 0.02, value_dropout: 0.01, averaging: 0.999, recency: 0.0,
    negative_rate: 1.0, sparse_updates: auto, precision: float32, flex_attention: false, validations_per_epoch: 4,
    monitor: auc, patience: 4, rate_decay: 1.0, device: auto, processes: 1, threads: null, checkpoint_seconds: 60.0,
    tensorboard: null}
  variant: null
  init_from: null
  refit: null
models:
  - {hidden: [128, 128, 128], dropout: 0.1, batch_norm: false, name: '', architecture: adnfm, embedding: {
      dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, attention_dim: 32}
  - {name: '', architecture: afm, embedding: {dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0},
    attention_dim: 8, dropout: 0.0}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: apnn, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, attention_dim: 8}
  - {hidden: [], dropout: 0.1, batch_norm: false, name: '', architecture: autoint, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, layers: 2, heads: 2, head_dim: 16,
    residual: true, scale: false, layer_norm: false}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: bst, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, length: 20, heads: 2, layer_dropout: 0.0}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: dcfm, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, cross_layers: 3, top: [64]}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: dcn, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, cross_layers: 3}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: dcnv2, embedding: {
      dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, cross_layers: 2, structure: parallel,
    rank: null, experts: 4}
  - {hidden: [128, 128], dropout: 0.1, batch_norm: false, name: '', architecture: deep_crossing, embedding: {
      dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: deepfm, embedding: {
      dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: dien, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, length: 20, auxiliary_loss: 0.1}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: difm, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, heads: 2, head_dim: 8}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: din, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, length: 20, attention_hidden: [
      32]}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: dnn, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: dsin, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, length: 20, heads: 2, layer_dropout: 0.0,
    sessions: 5, session_gap_minutes: 30.0}
  - {name: '', architecture: ehafm, embedding: {dim: 16, init_std: 0.01, numeric: linear, buckets: 20,
      temperature: 1.0}, projection: 32, heads: 2, layers: 2}
  - {name: '', architecture: ffm, embedding: {dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}}
  - {hidden: [128, 64], dropout: 0.1, batch_norm: false, name: '', architecture: fgcnn, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, channels: null, kernel: 7, pool: 2,
    new_maps: 1}
  - {hidden: [64, 64], dropout: 0.1, batch_norm: false, name: '', architecture: fibinet, embedding: {
      dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, bilinear: interaction,
    reduction: 3, gate: sigmoid}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: finalmlp, embedding: {
      dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, second_hidden: [128],
    first_gate: [], second_gate: [], gate_hidden: [64], heads: 4}
  - {name: '', architecture: fm, embedding: {dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: fnn, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}}
  - {name: '', architecture: fwfm, embedding: {dim: 16, init_std: 0.01, numeric: linear, buckets: 20,
      temperature: 1.0}, linear: lw}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: gat, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, width: 100, heads: 4, layers: 3,
    activation: prelu, layer_dropout: 0.1, masks: [induced], consistency: 0.1, draws: 2, scoring_draws: 1,
    redraw_share: 1.0, node_features: [], counters: false, link_bias: false, pre_norm: false, readout: mean,
    outcome_loss: 0.0}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: gmt, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, width: 100, heads: 4, layers: 3,
    activation: prelu, layer_dropout: 0.1, masks: [induced, similarity, cross, complete], consistency: 0.1,
    draws: 2, scoring_draws: 1, redraw_share: 1.0, node_features: [], counters: false, link_bias: false,
    pre_norm: false, readout: mean, outcome_loss: 0.0}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: gmt_page, embedding: {
      dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, width: 100, heads: 4,
    layers: 3, activation: prelu, layer_dropout: 0.1, masks: [induced, similarity, cross, complete],
    consistency: 0.1, draws: 2, scoring_draws: 1, redraw_share: 1.0, node_features: [], counters: false,
    link_bias: false, pre_norm: false, readout: mean, outcome_loss: 0.0, page_layers: 1}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: graphsage, embedding: {
      dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, width: 100, heads: 1,
    layers: 3, activation: prelu, layer_dropout: 0.1, masks: [induced], consistency: 0.1, draws: 2,
    scoring_draws: 1, redraw_share: 1.0, node_features: [], counters: false, link_bias: false, pre_norm: false,
    readout: mean, outcome_loss: 0.0}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: hgt, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, width: 100, heads: 4, layers: 3,
    activation: prelu, layer_dropout: 0.1, masks: [induced], consistency: 0.1, draws: 2, scoring_draws: 1,
    redraw_share: 1.0, node_features: [], counters: false, link_bias: false, pre_norm: false, readout: mean,
    outcome_loss: 0.0}
  - {name: '', architecture: hoafm, embedding: {dim: 16, init_std: 0.01, numeric: linear, buckets: 20,
      temperature: 1.0}, layers: 2, dropout: 0.1, batch_norm: false}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: ifm, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}}
  - {hidden: [64], dropout: 0.0, batch_norm: false, name: '', architecture: interhat, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, transformer: true, literal: false,
    heads: 2, head_dim: 8, feed_forward: 64, orders: 3, attention_dim: 16}
  - {name: '', architecture: lightgbm, trees: 2000, patience: 100, learning_rate: 0.03, leaves: 31, min_rows_in_leaf: 100,
    feature_share: 0.5, category_smoothing: 100.0, ids: false, counters: true}
  - {name: '', architecture: lr, embedding: {dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}}
  - {hidden: [64], dropout: 0.1, batch_norm: false, name: '', architecture: masknet, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, structure: parallel, blocks: 3,
    block_dim: 64, mask_dim: 64}
  - {hidden: [128, 64], dropout: 0.1, batch_norm: false, name: '', architecture: nfm, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, interaction_dropout: 0.0}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: pnn, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, product: inner}
  - {name: '', architecture: popularity, embedding: {dim: 16, init_std: 0.01, numeric: linear, buckets: 20,
      temperature: 1.0}}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: rgcn, embedding: {dim: 16,
      init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, width: 100, heads: 1, layers: 3,
    activation: prelu, layer_dropout: 0.1, masks: [induced], consistency: 0.1, draws: 2, scoring_draws: 1,
    redraw_share: 1.0, node_features: [], counters: false, link_bias: false, pre_norm: false, readout: mean,
    outcome_loss: 0.0}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: wide_deep, embedding: {
      dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}}
  - {hidden: [256, 128], dropout: 0.1, batch_norm: false, name: '', architecture: xdeepfm, embedding: {
      dim: 16, init_std: 0.01, numeric: linear, buckets: 20, temperature: 1.0}, maps: [16, 16]}
