package api

import "github.com/sandstile/sandstile/inject"

// Usage is another name for [inject.Usage].
type Usage = inject.Usage

// Carried is another name for [ConsentResult].
type Carried = ConsentResult
