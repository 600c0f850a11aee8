//go:build !unix

package limits

func descriptorLimit() int { return maxDescriptors }
