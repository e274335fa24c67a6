# EB-NeRD, the Ekstra Bladet News Recommendation Dataset (Kruse et al., 2024), in any of its sizes.
# The publisher shuffled each page, so there are no positions.
root: ???
source: recsys.eb.dk
path: "[tv][ra]*/behaviors.parquet"  # train/ and validation/, but not test/, which has no labels
# In the files, `article_id` is the article that the user was reading, if any.
query: |
  SELECT impression_id, user_id, impression_time, shown AS article_id,
    coalesce(list_contains(article_ids_clicked, shown), false) AS click,
    device_type, is_sso_user, is_subscriber, article_id IS NULL AS front_page
  FROM (SELECT *, unnest(article_ids_inview) AS shown FROM log)
page: impression_id
user: user_id
item: article_id
time: impression_time
label: click
context: [device_type, is_sso_user, is_subscriber, front_page]
if_present:
  articles.parquet:
    items:  # its totals of views and reading time were counted afterwards, and would leak
      path: articles.parquet
      created: published_time
      features: [category_str, subcategory, topics, article_type, premium, sentiment_label]
    if_present:
      train/history.parquet: &history
        history:
          path: "[tv][ra]*/history.parquet"
          query: |
            SELECT user_id, unnest(article_id_fixed) AS article_id,
              unnest(impression_time_fixed) AS impression_time
            FROM log
  train/history.parquet: *history
