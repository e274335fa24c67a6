# Simulated users, videos, articles and accounts. The files are written to the cache.
simulate: {rows: 30000}
path: log.csv
user: user_id
item: video_id
time: time
label: click
context: [surface]
outcomes: [watch_seconds]
users: users.csv
items: {path: videos.csv, created: published}
entities:
  article: {path: articles.csv, key: article_id, created: published}
  account: {path: accounts.csv, key: account_id, created: opened}
relations:
  clicks_article: {path: article_clicks.csv, between: [user_id, article_id], time: time}
  follows: {path: follows.csv, between: [user_id, account_id], time: time}
  publishes_video: {path: video_authors.csv, between: [account_id, video_id]}
  publishes_article: {path: article_authors.csv, between: [account_id, article_id]}
