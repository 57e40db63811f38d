package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/report"
)

func (a *app) gpusCommand() *cobra.Command {
	var (
		spec   cloud.Spec
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "gpus",
		Short: "List the GPU machines that meet a need, cheapest first",
		Long: `List the types that start would choose from, with their prices and whether the
account's quota allows each. It needs AWS credentials only, and spends nothing.
Only a launch shows whether a type has capacity.`,
		Example: `  runnerctl gpus
  runnerctl gpus --gpu-memory 24 --region all
  runnerctl gpus --gpu H100 --market spot --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := ec2.New(cmd.Context(), ec2.Options{CacheDir: cacheDir()})
			if err != nil {
				return input.Mistake(err)
			}
			if spec.Regions, err = client.Regions(cmd.Context(), spec.Regions); errors.Is(err, ec2.ErrNoRegion) {
				return input.Mistake(err)
			} else if err != nil {
				return errors.Join(launch.Problems(err)...)
			}
			spec.Need.GPUCount = max(spec.Need.GPUCount, 1)
			spec = spec.Resolved()
			return a.showGPUs(client.ListGPUs(cmd.Context(), spec), spec, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	needFlags(flags, &spec.Need)
	listOf("LIST", input.Regions).flag(flags, &spec.Regions, "region", "", `AWS regions, or "all" (default: the AWS configuration's)`)
	markets.flag(flags, &spec.Market, "market", string(defaults.Market), "the market whose prices give the order, and whose quota is shown")
	hourlyLimit.flag(flags, &spec.MaxPrice, "max-price", "", "list nothing that costs more than this an hour")
	jsonFlag(flags, &asJSON)
	return cmd
}

type gpusJSON struct {
	Schema int           `json:"schema"`
	Types  []gpuTypeJSON `json:"types"`
	remarksJSON
}

type gpuTypeJSON struct {
	Type        string `json:"type"`
	Region      string `json:"region"`
	GPU         string `json:"gpu"`
	GPUCount    int    `json:"gpu_count"`
	GPUMemoryGB int    `json:"gpu_memory_gb"`
	CPUs        int    `json:"cpus"`
	MemoryGB    int    `json:"memory_gb"`

	HourlyUSD     *float64 `json:"hourly_usd"` // null where the region is billed in another currency
	SpotHourlyUSD *float64 `json:"spot_hourly_usd"`
	Hourly        *float64 `json:"hourly"`
	SpotHourly    *float64 `json:"spot_hourly"`
	Currency      string   `json:"currency"`

	QuotaAllows     *bool `json:"quota_allows"`
	SpotQuotaAllows *bool `json:"spot_quota_allows"`
	WithinLimit     bool  `json:"within_limit"`
}

func (a *app) showGPUs(list ec2.GPUList, spec cloud.Spec, asJSON bool) error {
	if len(list.Offers) == 0 && len(list.Unmet)+len(list.Unread) > 0 {
		return errors.Join(launch.Problems(slices.Concat(list.Unmet, list.Unread)...)...)
	}
	if spec.MaxPrice > 0 {
		list.Offers = lo.Filter(list.Offers, func(o ec2.GPUOffer, _ int) bool { return list.WithinLimit(o, spec.Market) })
	}
	document := gpusJSON{render.Schema, []gpuTypeJSON{}, newRemarksJSON(errorTexts(slices.Concat(list.Unmet, list.Incomplete)...), list.Unread...)}
	for _, o := range list.Offers {
		t := gpuTypeJSON{
			Type: o.Name, Region: o.Region, GPU: o.GPUName, GPUCount: o.GPUs, GPUMemoryGB: o.GPUMemoryGB, CPUs: o.VCPUs, MemoryGB: o.MemoryMiB >> 10,
			Hourly: report.Rounded(lo.EmptyableToPtr(o.OnDemand.Hourly)), SpotHourly: report.Rounded(lo.EmptyableToPtr(o.Spot.Hourly)), Currency: ec2.Currency(o.Region),
			QuotaAllows: o.OnDemand.QuotaAllows, SpotQuotaAllows: o.Spot.QuotaAllows, WithinLimit: list.WithinLimit(o, spec.Market),
		}
		if t.Currency == ec2.Dollars {
			t.HourlyUSD, t.SpotHourlyUSD = t.Hourly, t.SpotHourly
		}
		document.Types = append(document.Types, t)
	}
	return publish(a, gpusPage(list, spec), asJSON, document, document.remarksJSON)
}

func gpusPage(list ec2.GPUList, spec cloud.Spec) page {
	table := render.Table{Terse: true, Columns: []render.Column{
		{Title: "Type"}, {Title: "Region"}, {Title: "GPUs"}, {Title: "GB", Right: true}, {Title: "vCPUs", Right: true}, {Title: "RAM", Right: true},
		{Title: "Hourly", Right: true}, {Title: "Spot", Right: true}, {Title: "Quota"},
	}}
	currency := ec2.Currency(spec.Regions[0])
	price := func(t ec2.Terms) string {
		return lo.Ternary(t.Hourly == 0, "unknown", report.Price(t.Hourly, currency))
	}
	for _, o := range list.Offers {
		quota, tone := "unknown", render.Plain
		if allows := o.In(spec.Market).QuotaAllows; allows != nil {
			quota, tone = lo.Ternary(*allows, "ok", "too low"), lo.Ternary(*allows, render.Good, render.Caution)
		}
		table.Rows = append(table.Rows, render.Row{Tone: tone, Cells: []string{
			o.Name, o.Region, fmt.Sprint(o.GPUs, " x ", o.GPUName), fmt.Sprint(o.GPUMemoryGB), fmt.Sprint(o.VCPUs), fmt.Sprint(o.MemoryMiB >> 10),
			price(o.OnDemand), price(o.Spot), quota,
		}})
	}
	p := page{title: "runnerctl gpus"}
	p.table(table)
	within := lo.CountBy(list.Offers, func(o ec2.GPUOffer) bool { return list.WithinLimit(o, spec.Market) })
	switch {
	case len(list.Offers) == 0:
		p.prose(fmt.Sprintf("Nothing with %s is to be had%s.", spec.Need, lo.Ternary(spec.MaxPrice > 0, " within --max-price", " with the default image")))
	case within < len(list.Offers) && list.Limit > 0:
		p.prose(fmt.Sprintf("Without --max-price, start takes only the first %d: up to %s, twice the cheapest on demand.", within, report.Price(list.Limit, currency)))
	}
	return p
}
