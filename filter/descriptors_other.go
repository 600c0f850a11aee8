//go:build !unix

package filter

func descriptorLimit() int { return manyDescriptors }
