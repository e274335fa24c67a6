# KuaiRand-Pure (Gao et al., CIKM 2022; CC BY-SA 4.0), from zenodo.org/records/10439422.
download:
  files:
    - url: https://zenodo.org/records/10439422/files/KuaiRand-Pure.tar.gz
      checksum: md5:0820331067a3784d9691136f772b35a7
  folder: KuaiRand-Pure/data
path: log_standard*.csv
user: user_id
item: video_id
time: time_ms
label: is_click
drop_duplicates: true
derive:
  hour: {source: hourmin, divisor: 100}
context: [tab, hour, duration_ms]
outcomes: [play_time_ms]
users:
  path: user_features_pure.csv
  features: [
    user_active_degree, is_live_streamer, is_video_author, follow_user_num_range,
    fans_user_num_range, friend_user_num_range, register_days_range,
    onehot_feat0, onehot_feat1, onehot_feat2, onehot_feat3, onehot_feat4, onehot_feat5,
    onehot_feat6, onehot_feat7, onehot_feat8, onehot_feat9, onehot_feat10, onehot_feat11,
    onehot_feat12, onehot_feat13, onehot_feat14, onehot_feat15, onehot_feat16, onehot_feat17,
  ]
items:
  path: video_features_basic_pure.csv
  features: [author_id, video_type, upload_type, music_type, tag]
lists: {tag: ","}
categorical: [hour, onehot_feat2, onehot_feat3, onehot_feat5, onehot_feat7, onehot_feat8]
