package api

import (
	"fmt"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// declarations writes a package's exported names as Go, and adds the packages that they name to imports.
// An alias of an internal type is written out in full, since apidiff would compare only its name.
func declarations(pkg *types.Package, imports map[string]*types.Package) string {
	used := map[string]bool{}
	qualifier := func(other *types.Package) string {
		if other == pkg || strings.HasPrefix(other.Path(), module+"/internal/") {
			return ""
		}
		other.MarkComplete() // or the type checker refuses to import it
		used[other.Path()], imports[other.Path()] = true, other
		return other.Name()
	}
	var body strings.Builder
	for _, name := range pkg.Scope().Names() {
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			if object.Exported() {
				kind := types.TypeString(object.Type(), qualifier)
				if strings.HasPrefix(kind, "untyped ") {
					kind = ""
				}
				fmt.Fprintf(&body, "const %s = %s\n", strings.TrimSpace(name+" "+kind), object.Val().ExactString())
			}
		case *types.TypeName:
			if object.Exported() {
				body.WriteString(typeDeclaration(pkg, name, types.Unalias(object.Type()).(*types.Named), qualifier))
			}
		default:
			if object.Exported() && !needsInternal(pkg, object.Type()) {
				body.WriteString(types.ObjectString(object, qualifier) + "\n")
			}
		}
	}
	head := "package " + pkg.Name() + "\n\n"
	for _, path := range slices.Sorted(maps.Keys(used)) {
		head += fmt.Sprintf("import %q\n", path)
	}
	return head + "\n" + body.String()
}

var internalName = regexp.MustCompile(module + `/internal/[\w/]+\.(\w+)`)

// needsInternal reports whether the type names an internal one for which the package has no alias. No other module can use it.
func needsInternal(pkg *types.Package, t types.Type) bool {
	return slices.ContainsFunc(internalName.FindAllStringSubmatch(t.String(), -1), func(m []string) bool { return pkg.Scope().Lookup(m[1]) == nil })
}

func typeDeclaration(pkg *types.Package, name string, named *types.Named, qualifier types.Qualifier) string {
	parameters := ""
	for parameter := range named.TypeParams().TypeParams() {
		parameters = "[" + parameter.String() + " " + types.TypeString(parameter.Constraint(), qualifier) + "]"
	}
	text := "type " + name + parameters + " " + underlying(pkg, named, qualifier) + "\n"
	for method := range named.Methods() {
		// No other module can name an internal type, so such a method is not for them.
		if !method.Exported() || strings.Contains(method.Type().String(), module+"/internal/") {
			continue
		}
		receiver := name
		if _, byPointer := method.Signature().Recv().Type().(*types.Pointer); byPointer {
			receiver = "*" + name
		}
		text += fmt.Sprintf("func (%s) %s%s\n", receiver, method.Name(), strings.TrimPrefix(types.TypeString(method.Type(), qualifier), "func"))
	}
	return text
}

func underlying(pkg *types.Package, named *types.Named, qualifier types.Qualifier) string {
	fields, isStruct := named.Underlying().(*types.Struct)
	if !isStruct {
		return types.TypeString(named.Underlying(), qualifier)
	}
	text := "struct {\n"
	for field := range fields.Fields() {
		switch {
		case needsInternal(pkg, field.Type()):
		case field.Exported() && field.Embedded():
			text += "\t" + types.TypeString(field.Type(), qualifier) + "\n"
		case field.Exported():
			text += "\t" + field.Name() + " " + types.TypeString(field.Type(), qualifier) + "\n"
		}
	}
	if named.TypeParams() == nil && !types.Comparable(named) {
		text += "\t_ func() // it cannot be compared with ==\n"
	}
	return text + "}"
}
