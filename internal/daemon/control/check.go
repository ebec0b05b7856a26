package control

// OpCheck checks the fabric's tables and links. It reports its progress, and gives a routecheck.Report.
const OpCheck Op = "check"

// OnProgress sets what is told how far the calls that follow have come.
func (c *Client) OnProgress(show func(Progress)) { c.progress = show }
