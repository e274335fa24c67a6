# RankLens (Metarank Labs; CC BY-SA 4.0, with film details from TMDB): pages of 24 films, on which
# paid users marked those that they like. Each form of its files is brought to the same columns.
# Add 'data.text=[title,description]' to read those two as well.
root: ???
source: github.com/metarank/ranklens, under dataset/
page: page
user: user
item: item
time: time
label: label
position: position

# The dataset/ folder of its repository. There, `id` names a set of films that several users saw.
path: ranking.jsonl.gz
query: |
  SELECT page, user, unnest(shown) AS item, ts AS time, generate_subscripts(shown, 1) AS position,
    coalesce(list_contains(liked, item), false) AS label
  FROM (SELECT *, row_number() OVER () AS page FROM log)
items:
  path: metadata.jsonl.gz
  query: |
    SELECT id AS item, tmdbPopularity AS popularity, tmdbVoteAverage AS vote_avg,
      tmdbVoteCount AS vote_cnt, budget, runtime, tags,
      [genre ->> 'name' FOR genre IN genres] AS genres,
      [actor ->> 'name' FOR actor IN topActors] AS actors,
      director ->> 'name' AS director, writer ->> 'name' AS writer,
      year(releaseDate::DATE) AS year, title, overview AS description
    FROM log
  features: [popularity, vote_avg, vote_cnt, budget, runtime, genres, tags, actors, director, writer, year]

if_present:
  # The same data as events, which Metarank's quickstart uses.
  events.jsonl.gz:
    path: events.jsonl.gz
    query: |
      WITH shown AS (
        SELECT id AS page, user, unnest(items) ->> 'id' AS item, timestamp AS time,
          generate_subscripts(items, 1) AS position
        FROM log WHERE event = 'ranking'
      )
      SELECT *, (page, item) IN (
        SELECT (ranking, item) FROM log WHERE event = 'interaction' AND type = 'click'
      ) AS label
      FROM shown
    items:
      path: events.jsonl.gz
      query: |
        WITH films AS (
          SELECT item, map_from_entries([(f ->> 'name', f -> 'value') FOR f IN fields]) AS f
          FROM log WHERE event = 'item'
        )
        SELECT item, f['popularity']::DOUBLE AS popularity, f['vote_avg']::DOUBLE AS vote_avg,
          f['vote_cnt']::DOUBLE AS vote_cnt, f['budget']::DOUBLE AS budget,
          f['runtime']::DOUBLE AS runtime, f['genres']::VARCHAR[] AS genres,
          f['tags']::VARCHAR[] AS tags, f['actors']::VARCHAR[] AS actors,
          f['director'] ->> '$' AS director, f['writer'] ->> '$' AS writer,
          year(to_timestamp(f['release_date']::DOUBLE)) AS year,
          f['title'] ->> '$' AS title, f['description'] ->> '$' AS description
        FROM films
  # Tables that have those columns already.
  log.csv.gz:
    path: log.csv.gz
    query: null
    items: {path: items.csv.gz, query: null}
