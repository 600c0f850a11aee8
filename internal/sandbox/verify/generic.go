//go:build linux

package verify

import (
	"sync"
)

// A onceMap computes the value for each key once, even for concurrent callers.
type onceMap[K comparable, V any] struct{ values sync.Map }

func (m *onceMap[K, V]) get(key K, compute func() V) V {
	once, _ := m.values.LoadOrStore(key, sync.OnceValue(compute))
	return once.(func() V)()
}

// mapConcurrently calls f for all items in parallel, and returns the results in order.
func mapConcurrently[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() { results[i] = f(item) })
	}
	calls.Wait()
	return results
}

// unique drops repeated items and keeps the order.
func unique[T comparable](items []T) (result []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item] = true
			result = append(result, item)
		}
	}
	return result
}
