package testkit

import (
	"net/netip"
	"reflect"
)

// Filled returns a value in which nothing that JSON would show is zero.
func Filled[T any]() *T {
	full := new(T)
	fill(reflect.ValueOf(full).Elem())
	return full
}

func fill(v reflect.Value) {
	for _, opaque := range []any{Epoch, netip.IPv6Loopback()} {
		if v.Type() == reflect.TypeOf(opaque) {
			v.Set(reflect.ValueOf(opaque))
			return
		}
	}
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() || field.Anonymous {
				fill(value)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fallthrough
	case reflect.Array:
		for _, element := range v.Seq2() {
			fill(element)
		}
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key)
		fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}
