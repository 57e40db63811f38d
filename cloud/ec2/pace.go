package ec2

import "golang.org/x/time/rate"

// pacers hold per-machine calls within EC2's token buckets, which are per
// account, region and call. They take half of each bucket, because the account
// has other users, a second reconciler among them.
type pacers struct {
	reads      *rate.Limiter
	writes     *rate.Limiter
	parameters *rate.Limiter // SSM takes three writes a second
	prices     *rate.Limiter // nearly all of the Pricing API's 10 and 5 a second, since a listing has a call for each region and then none for a day
}

func newPacers() pacers {
	return pacers{reads: rate.NewLimiter(10, 50), writes: rate.NewLimiter(2.5, 50), parameters: rate.NewLimiter(2.5, 1), prices: rate.NewLimiter(5, 9)}
}
