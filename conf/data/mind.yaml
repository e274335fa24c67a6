# MIND, the Microsoft News Dataset (Wu et al., ACL 2020; for non-commercial research). The publisher
# shuffled each page, so there are no positions.
root: ???
source: msnews.github.io
path: behaviors.tsv
columns: &columns [impression_id, user_id, time, history, impressions]
separator: tab
# Each of the publisher's archives numbers its impressions from 1, so where several are read
# together, a number that recurs is joined to its user and time.
query: |
  WITH pages AS (
    SELECT user_id, time, impressions, CASE
      WHEN count(*) OVER (PARTITION BY impression_id) = 1 THEN impression_id
      ELSE concat_ws(' ', impression_id, user_id, time) END AS page
    FROM log
  ), shown AS (
    SELECT *, unnest(string_split(trim(impressions), ' ')) AS entry FROM pages
  )
  SELECT page AS impression_id, user_id, strptime(time, '%m/%d/%Y %I:%M:%S %p') AS time,
    split_part(entry, '-', 1) AS news_id, split_part(entry, '-', 2) AS click
  FROM shown
page: impression_id
user: user_id
item: news_id
time: time
label: click
items:
  path: news.tsv
  columns: [news_id, category, subcategory, title, abstract, url, title_entities, abstract_entities]
  separator: tab
  query: |
    SELECT news_id, category, subcategory,
      try_cast(title_entities AS JSON) ->> '$[*].WikidataId' AS entities
    FROM log
# The clicks under `history` have an order but no times. Each is dated just before the first page
# that lists it.
if_present:
  behaviors.tsv:
    history: &history
      path: behaviors.tsv
      columns: *columns
      separator: tab
      query: |
        WITH pages AS (
          SELECT user_id, min(strptime(time, '%m/%d/%Y %I:%M:%S %p')) AS time,
            string_split(trim(history), ' ') AS clicks
          FROM log WHERE trim(history) != '' GROUP BY user_id, history
        ), clicks AS (
          SELECT user_id, unnest(clicks) AS news_id,
            time - to_microseconds(len(clicks) + 1 - generate_subscripts(clicks, 1)) AS time
          FROM pages
        )
        SELECT user_id, news_id, min(time) AS time FROM clicks GROUP BY ALL
  "*/behaviors.tsv":
    history: {<<: *history, path: "*/behaviors.tsv"}
