# GMT whose candidates also see each other. It suits only lists like those of the log.
defaults: [gmt, _self_]
architecture: gmt_page
