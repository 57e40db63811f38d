//go:build lab

package report

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/costs"
	"github.com/runnerctl/runnerctl/internal/cli/demo"
	"github.com/runnerctl/runnerctl/internal/ledger"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of each page")

var now = time.Date(2026, 12, 1, 9, 0, 0, 0, time.UTC)

const hostile = `</title><img src="http://127.0.0.1:1/x" onerror="document.title='run'"><script>document.title='run'</script>`

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// pages writes the demo's month, a year with awkward names, and an empty range, and returns their addresses.
func pages(t *testing.T) map[string]string {
	book, month, err := demo.Month(t.Context(), now)
	must(t, err)
	urls := map[string]string{}
	write := func(name string, q ledger.Query) {
		summary, err := book.Report(t.Context(), costs.ForPage(q), now)
		must(t, err)
		var html bytes.Buffer
		must(t, costs.WriteHTML(&html, summary))
		path := filepath.Join(t.TempDir(), name+".html")
		must(t, os.WriteFile(path, html.Bytes(), 0o644))
		urls[name] = "file://" + path
	}
	write("month", ledger.Query{Period: month, BudgetUSD: new(demo.BudgetUSD)})
	write("empty", ledger.Query{Period: cloud.Between(now, now), Filter: ledger.Filter{Pools: []string{hostile}}})
	for i, name := range []string{hostile, strings.Repeat("W", 250), "夜間の学習 🚀", "", "a", "b", "c"} {
		launched := now.AddDate(0, -i-2, 0)
		e := ledger.Entry{
			ID: fmt.Sprint("i-", i), Type: "p5.48xlarge", Workflow: name, Repo: "acme/ml", Scope: fmt.Sprint(i, name), Prices: ledger.Prices{Hourly: new(98.32)},
			Owner: ledger.Owner{Run: "javascript:document.title='run'"}, Launched: launched,
			End: &ledger.End{At: launched.AddDate(0, 0, 30-i), AllJobs: true, Cause: hostile, Jobs: []ledger.Job{{Name: hostile, Started: launched, Completed: launched}}},
		}
		if name == "c" {
			e.Hourly = nil
		}
		must(t, book.Record(t.Context(), e.End.At, ledger.Closed, e))
	}
	write("awkward", ledger.Query{Period: cloud.Between(now.AddDate(-1, 0, 0), month.Until), Filter: ledger.Filter{Repos: []string{"acme/*"}}, BudgetUSD: new(10.0)})
	return urls
}

// inspect runs in the page. The contrast is WCAG's, of each text against what lies behind it.
const inspect = `(() => {
	const channels = color => color.match(/[\d.]+/g).map(Number);
	const luminance = color => channels(color).slice(0, 3).map(c => c / 255)
		.map(c => c <= 0.03928 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4).reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0);
	const behind = e => channels(getComputedStyle(e).backgroundColor)[3] === 0 ? behind(e.parentElement) : getComputedStyle(e).backgroundColor;
	const all = selector => [...document.querySelectorAll(selector)];
	const texts = all('body *').filter(e => [...e.childNodes].some(n => n.nodeType === Node.TEXT_NODE && n.data.trim()));
	const contrast = e => [luminance(getComputedStyle(e).color), luminance(behind(e))].sort((a, b) => b - a).reduce((a, b) => (a + 0.05) / (b + 0.05));
	return {
		Text: document.body.innerText, Width: document.documentElement.scrollWidth, Dark: luminance(behind(document.body)) < 0.1,
		Contrast: Math.min(...texts.map(contrast)), Injected: all('script, img').length, Links: all('a').map(a => a.href),
		Bars: all('.columns .used').filter(e => e.offsetHeight > 0 && e.offsetWidth > 0).length,
	};
})()`

type inspection struct {
	Text                  string
	Width, Injected, Bars int
	Dark                  bool
	Contrast              float64
	Links                 []string
}

func TestThePageNeedsNoNetworkAndIsLegibleInLightAndDarkAndOnAPhone(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("the lab lacks a browser; run scripts/lab-packages.sh: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.NoSandbox,
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), chromedp.Flag("no-proxy-server", true))...)
	defer cancel()
	ctx, cancel = chromedp.NewContext(ctx)
	defer cancel()

	var (
		mu         sync.Mutex
		complaints []string
		loads      int
	)
	must(t, chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if loads++; e.Type != network.ResourceTypeDocument || !strings.HasPrefix(e.Request.URL, "file:") {
				complaints = append(complaints, "it asks for "+e.Request.URL)
			}
		case *log.EventEntryAdded:
			complaints = append(complaints, e.Entry.Text)
		case *runtime.EventExceptionThrown:
			complaints = append(complaints, e.ExceptionDetails.Text)
		}
	}))

	for name, url := range pages(t) {
		for _, scheme := range []string{"light", "dark"} {
			for _, width := range []int{1120, 360} {
				view := fmt.Sprintf("%s-%s-%d", name, scheme, width)
				_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
				must(t, err)
				must(t, chromedp.Do(ctx, chromedp.EmulateViewport(int64(width), 800), chromedp.Navigate(url)))
				got, err := chromedp.Run(ctx, chromedp.Evaluate[inspection](inspect))
				must(t, err)
				if got.Width > width || got.Dark != (scheme == "dark") || got.Contrast < 4.5 || got.Injected > 0 {
					t.Errorf("%s: %d wide, dark %t, contrast %.1f, %d injected elements", view, got.Width, got.Dark, got.Contrast, got.Injected)
				}
				if !showsWhatItShould(name, got) {
					t.Errorf("%s: %+v", view, got)
				}
				if *screenshots != "" {
					picture, err := chromedp.Run(ctx, chromedp.FullScreenshot(100))
					must(t, err)
					must(t, os.MkdirAll(*screenshots, 0o755))
					must(t, os.WriteFile(filepath.Join(*screenshots, view+".png"), picture, 0o644))
				}
			}
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if len(complaints) > 0 || loads != 12 {
		t.Errorf("12 views took %d requests, and the browser complains:\n%s", loads, strings.Join(complaints, "\n"))
	}
}

func showsWhatItShould(page string, got inspection) bool {
	switch page {
	case "month":
		return strings.Contains(got.Text, "of $1,500.00") && got.Bars == 30 && len(got.Links) == 10 && strings.HasPrefix(got.Links[0], "https://github.com/acme/ml/actions/runs/")
	case "awkward":
		return strings.Contains(got.Text, hostile) && strings.Contains(got.Text, "at least $") && !strings.Contains(fmt.Sprint(got.Links), "javascript")
	}
	return strings.Contains(got.Text, "no machine in this range") && strings.Contains(got.Text, "only pool "+hostile)
}
