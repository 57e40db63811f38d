// Package report loads the page of `report --html` in Chromium, and tries the ledger against moto's S3.
//
//	go test -tags lab ./test/report -screenshots /tmp/pages
package report
